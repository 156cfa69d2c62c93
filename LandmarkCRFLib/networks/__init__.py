"""The layers, training loop and storage that all networks share. Only `availability` can be imported without torch."""
