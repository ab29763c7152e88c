"""What the verbs return: frozen values that can be saved, tabulated and drawn."""
