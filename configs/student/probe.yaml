model: EmbeddingProbe
