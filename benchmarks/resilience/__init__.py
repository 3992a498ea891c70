"""Changes models under load, overloads a server and wears one in, and says what held."""
