from setuptools import Extension, setup

setup(name="at", ext_modules=[Extension("at", ["at.c"])], py_modules=[])
