"""A CVXPY problem as a layer, once `compiler` has compiled it. Nothing else here needs CVXPY."""
