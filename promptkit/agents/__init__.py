"""What promptkit knows of each agent: one folder for each, behind one interface."""
