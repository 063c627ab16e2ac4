"""From the cells that give a time to a place on a grid."""
