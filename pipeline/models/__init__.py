"""Models and bundles. Needs only torch, numpy and safetensors."""
