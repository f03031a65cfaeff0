"""What QPs and cone programs, whose inputs are named matrices and vectors, share on every front."""
