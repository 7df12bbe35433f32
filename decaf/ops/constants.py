"""Numerical constants that all backends share."""

# The slope of LeakyReLU in `graph_attention`.
NEGATIVE_SLOPE = 0.2
# Added to each squared norm in `mean_cosine_similarity`.
COSINE_EPSILON = 1e-12

# The lower bound on the uniform sample in `sample_gumbel`, which keeps its logarithm finite.
GUMBEL_MIN_UNIFORM = 1e-30

ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8

# `sample_uniform` derives a 64-bit key from its seed with the SplitMix64 finaliser, which has these
# multipliers. It then hashes each element index with the key in three 32-bit rounds. All are signed.
KEY_MULTIPLIERS = (0xBF58476D1CE4E5B9 - 2**64, 0x94D049BB133111EB - 2**64)
HASH_MULTIPLIERS = (0x9E3779B1 - 2**32, 0x85EBCA6B - 2**32, 0xC2B2AE35 - 2**32)
