"""What is known of a live model: drift, the record of its answers, real scores and trials."""
