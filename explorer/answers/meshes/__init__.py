"""Which mesh suits the program?"""
