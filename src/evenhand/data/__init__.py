"""Reading tables, and the Dataset that everything else works on."""
