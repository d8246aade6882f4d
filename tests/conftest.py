"""Puts this folder on the path, for the modules that tests of several areas share."""
