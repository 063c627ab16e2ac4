"""Reading of the cells that give each row's time, and placement of those times on a grid."""
