"""Who is in which group: from columns, dialect or identity terms."""
