# MODELS=/absolute/path/to/BASE docker compose -f serving/compose.yaml up
services:
  tfgalve:
    build:
      context: ..
      dockerfile: serving/Dockerfile
    command: ["--port=8500"]
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:8500:8500"
      - "127.0.0.1:8501:8501"
    volumes:
      # Mounted over the image's copies, so that new versions and edited labels need no restart.
      - ${MODELS:-../saved_models/clothes}:/models/tfgalve:ro
      - .:/config:ro
