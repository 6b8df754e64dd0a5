"""Global search: poses to start ICP from, found without a guess."""
