"""Where does compiled code first depart from the reference?"""
