"""Django's admin over 240 orders, with an export action. Prints its port, then serves until its input closes."""

import csv
import sys
import threading

import django
from django.apps import AppConfig
from django.conf import settings


class Shop(AppConfig):
    name = "__main__"
    label = "shop"


settings.configure(
    SECRET_KEY="only-for-this-test",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="__main__",
    STATIC_URL="/static/",
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}},
    INSTALLED_APPS=[
        *(f"django.contrib.{app}" for app in ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles"]),
        "__main__.Shop",
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
)
django.setup()
urlpatterns = []


def main():
    # These modules can be imported only once Django is set up.
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.contrib.staticfiles.handlers import StaticFilesHandler
    from django.core.management import call_command
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application
    from django.db import connection, models
    from django.http import HttpResponse
    from django.urls import path

    class Order(models.Model):
        customer = models.CharField(max_length=40)
        status = models.CharField(max_length=10, choices=[("open", "Open"), ("paid", "Paid")])
        amount = models.IntegerField()

    @admin.register(Order)
    class OrderAdmin(admin.ModelAdmin):
        list_display = ("customer", "status")
        list_filter = ("status",)
        actions = ("export",)

        @admin.action(description="Export as CSV")
        def export(self, request, orders):
            response = HttpResponse(headers={"Content-Disposition": 'attachment; filename="orders.csv"'})
            columns = ("customer", "status", "amount")
            csv.writer(response).writerows([columns, *orders.values_list(*columns)])
            return response

    urlpatterns.append(path("admin/", admin.site.urls))
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    User.objects.create_superuser("ana", password=sys.argv[1])
    Order.objects.bulk_create(
        Order(customer=f"Customer {n}", status="paid" if n % 3 else "open", amount=n * 7) for n in range(240)
    )
    server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    server.set_app(StaticFilesHandler(get_wsgi_application()))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


main()
