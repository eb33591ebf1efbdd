name: taxi
id: Taxi-v4
