"""From the columns of a table to node features."""
