"""The export for `tensorflow_model_server`, its client, and starting the server."""
