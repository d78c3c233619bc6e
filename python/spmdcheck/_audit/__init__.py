"""`spmdcheck audit`: what is common to all frameworks, and a package for each."""
