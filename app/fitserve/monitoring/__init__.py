"""What is known of a live model: drift, the prediction log, real scores and trials."""
