-- From Tarantool 2.11, a module named `override.swim` takes the place of the built-in `swim`.
return require('swimring')
