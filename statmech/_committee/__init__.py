"""The soft committee machine under the site-symmetric ansatz."""
