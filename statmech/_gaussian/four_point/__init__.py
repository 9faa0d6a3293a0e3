"""The averages that one step of gradient descent needs: up to four fields, at any covariance."""
