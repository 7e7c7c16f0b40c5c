# From the repository's root:  docker build -f serving/Dockerfile -t tfgalve-server .
# Publish its ports on loopback alone, as compose.yaml does: the server has no authentication.
FROM tensorflow/serving:2.20.0
ARG MODEL=saved_models/clothes
COPY ${MODEL} /models/tfgalve
COPY serving/*.config /config/
USER 65534:65534
# --enable_batching stays off. It merges requests before the model can check them, so one of a
# wrong shape fails the others, and an empty one holds a thread for ever.
ENTRYPOINT ["tensorflow_model_server", \
  "--rest_api_port=8501", \
  "--rest_api_num_threads=64", \
  "--grpc_max_threads=64", \
  "--model_config_file=/config/models.config", \
  "--model_config_file_poll_wait_seconds=10", \
  "--allow_version_labels_for_unavailable_models=true", \
  "--monitoring_config_file=/config/monitoring.config"]
# Whoever reaches gRPC can replace the model config, so it gets no port unless one is asked for.
CMD ["--port=0", "--grpc_socket_path=/tmp/grpc.sock"]
