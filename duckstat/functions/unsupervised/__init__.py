"""Components and clusters"""
