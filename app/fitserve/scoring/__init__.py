"""Plans and their execution, with NumPy alone."""
