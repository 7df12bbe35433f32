"""Networks and solvers that single methods need. Methods import them only when they train."""
