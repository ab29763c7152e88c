"""The public verbs. Each validates its input once and hands the work down."""
