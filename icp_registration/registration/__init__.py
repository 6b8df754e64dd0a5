"""The one ICP loop, its exchangeable parts, and the judgement of its result."""
