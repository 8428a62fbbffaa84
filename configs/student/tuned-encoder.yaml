model: TunedEncoder
