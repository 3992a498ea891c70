"""Which rows are held out, and the scores and the threshold that their answers give."""
