"""Tables, comparisons and figures, built from records alone and without torch."""
