"""The sample corpus, which a small grammar generates so that a study runs without a download."""
