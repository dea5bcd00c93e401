"""The checks of lesson 06, with one module for each exercise."""
