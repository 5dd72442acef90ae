"""The check at huge, tiny and non-finite inputs."""
