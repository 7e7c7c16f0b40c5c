"""The defaults that the command line, its help and Python share. It imports nothing."""

MAX_ERROR = 0.01
CONFIDENCE_LEVEL = 0.95
SEED = 0

MODEL_NAME = "tfgalve"
REST_PORT = 8501
GRPC_PORT = 8500
TIMEOUT_SECONDS = 30.0

REVIEWED_SHARE = 0.1
# A shorter run leaves out GWIN and the trials of c, which would not repay their tracing.
BRIEF_MINUTES = 1
