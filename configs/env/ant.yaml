name: ant
id: Ant-v5
