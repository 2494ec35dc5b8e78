"""How outputs are kept: typed manifests, migrations, shards. Nothing here shapes a result."""
