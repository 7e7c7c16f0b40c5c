"""The use cases: inspect, fit, certify, evaluate and demo; and the public `Model`."""
