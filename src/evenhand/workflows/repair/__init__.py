"""`evenhand.repair`: a correction on top of the model that the user already has."""
