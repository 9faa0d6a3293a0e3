"""Online gradient descent in the limit of many inputs: the equations of Saad and Solla."""
