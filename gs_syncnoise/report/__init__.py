"""What a run leaves beside its scene."""
