"""What lies where in the patient."""
