"""A release's record for a terminal, a pull request, a CI service and wandb."""
