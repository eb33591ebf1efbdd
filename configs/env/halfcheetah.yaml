name: halfcheetah
id: HalfCheetah-v5
