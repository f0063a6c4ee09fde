"""Fine-tuning a network on footage. `api.train` is the way in."""
