version: 1
title: Layerscope's generated sample
licence: MIT
generator: {sentences: 8000, seed: 0}
