"""Any student with any teacher, with no ansatz."""
