"""The HTTP server: routes and protocols that translate to the prediction service."""
