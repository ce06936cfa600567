"""Other schedulers' ways of declaring a gang, one file each."""
